//! Cases, scoring and reports.
