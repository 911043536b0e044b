//! Tests in real containers. Run them with `scripts/test --test containers`.

mod image;

mod kubernetes;

mod providers;
