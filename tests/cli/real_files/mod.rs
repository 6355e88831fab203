//! What `plan` accepts works on the vendor as it was meant. Anything else is refused before any write.

mod compose;
mod templates;
mod typing;
mod values;
mod vendors;

use crate::coolify::{FILE, platform};
use crate::support::Folder;

/// Checks that `validate` refuses a platform with these sections and files, in these words.
#[track_caller]
fn refused(sections: &str, files: &[(&str, &str)], words: &str) -> String {
    let folder = Folder::new(files);
    folder.write(FILE, platform(sections));
    folder.run("validate").exits(1).says(words).all()
}
