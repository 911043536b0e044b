//! Sessions in sandboxes that the command line creates.
