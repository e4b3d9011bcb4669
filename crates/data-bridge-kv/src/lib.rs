//! An embedded, multi-tenant key-value and document store.
