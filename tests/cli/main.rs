//! Tests that drive the built binary. They are one crate, so that it is linked once.

mod aws;
mod cloudflare;
mod coolify;
mod crashes;
mod emulators;
mod file_forms;
mod first_steps;
mod fleet;
mod full_platform;
mod isolation;
mod keys;
mod layout;
mod manual;
mod northwind;
mod real_files;
mod releases;
mod replies;
mod requests;
mod safety;
mod scenarios;
mod scopes;
mod secrecy;
mod state;
mod support;
mod upgrade;
mod zitadel;
