//! `gc`: measures the state folder, and frees what can be built again.
