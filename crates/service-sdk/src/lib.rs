//! Write a service for a Casemate site
