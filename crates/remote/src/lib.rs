//! Models behind another server's API.
