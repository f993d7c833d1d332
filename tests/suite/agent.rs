//! `sandbox agent`, with scripts in place of the agents.
