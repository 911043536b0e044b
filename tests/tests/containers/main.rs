//! Tests in real containers. Run them with `scripts/test --test containers`.

mod image;
mod main_job;

mod kubernetes;

mod providers;
