//! Build outputs: those of the host, and those that landed greens and set-up steps have left.
