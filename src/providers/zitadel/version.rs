//! Which releases of ZITADEL have all the calls that orgform makes.

use crate::model::Error;
use crate::redact::excerpt;

pub const OLDEST: &str = "4.13";

/// False where the text is no version, as from a build from source. One that is too old is an error.
pub fn is_supported(text: &str) -> Result<bool, Error> {
    let Ok(version) = semver::Version::parse(text.trim_start_matches('v')) else { return Ok(false) };
    if (version.major, version.minor) < (4, 13) {
        let error = Error::new(format!("ZITADEL's version {} is too old", excerpt(text)));
        return Err(error.hint(format!("upgrade it to {OLDEST} or later")));
    }
    Ok(true)
}
