//! No wrong result, leak or loss under default settings.
