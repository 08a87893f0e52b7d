//! The site's config: types, validation and messages
