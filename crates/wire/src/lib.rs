//! API wire formats, to and from turns and replies.
