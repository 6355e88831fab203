//! How text must be written so that it passes through Coolify and Compose unchanged.

use serde::de::IgnoredAny;
use serde_json::Value as Json;

use crate::model::Block;

/// Coolify looks for these in all of an app's Docker options, even inside the quotes of its entrypoint.
const DOCKER_OPTIONS: &str = "--cap-add --cap-drop --device --dns --gpus --hostname --init --ip --ip6 \
                              --privileged --security-opt --shm-size --sysctl --ulimit";
const SHARED_VARIABLES: [&str; 4] = ["team.", "project.", "environment.", "server."];
/// Linux starts no process with a longer variable, and Coolify passes the file through one command in Base64.
const LONGEST_VALUE: usize = 90 * 1024;

/// Text as Coolify stores it, which trims every input of white space and of invisible characters.
pub fn stored(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{200e}' | '\u{feff}'))
}

/// What to store as the variable `name`, for a container to get `value`. Coolify writes it into a `.env` file
/// without escaping it: between single quotes, or bare if it is a JSON object or array.
pub fn spelt(name: &str, value: &str, is_for_build: bool) -> Result<String, Block> {
    const ENCODE: &str = "encode the value, for example in Base64, or mount it as a file";
    let refuse = |flaw: &str, hint: &str| Err(Block::new(format!("the value of {name} {flaw}"), hint));
    let mut openings = value.split("{{").skip(1).map(|rest| rest.trim_start_matches('{').trim_start());
    if stored(value) != value {
        let hint = "remove it (`|-` drops the last line break of a YAML block), or encode the value";
        return refuse("has white space at its start or end, which Coolify cannot store", hint);
    } else if value.contains('\0') || value.len() > LONGEST_VALUE {
        return refuse(
            "has a zero byte or is over 90 KiB, which no container can be given",
            "mount it as a file",
        );
    } else if value.contains("}}")
        && openings.any(|rest| SHARED_VARIABLES.iter().any(|it| rest.starts_with(it)))
    {
        let hint = "use a var or a secret in place of the shared variable, or encode the value";
        return refuse("has a `{{…}}` that Coolify would replace with a shared variable", hint);
    }
    let is_json = value.starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(value).is_ok();
    let ends_in_escape = |piece: &str| (piece.len() - piece.trim_end_matches('\\').len()) % 2 == 1;
    let spelt = if !is_json {
        if value.split('\'').any(ends_in_escape) {
            return refuse("has a backslash before a `'` or at its end, which Coolify cannot quote", ENCODE);
        }
        value.replace('\'', "\\'")
    } else if value.contains(['\n', '\r']) || value.contains(" #") {
        let hint = "put the JSON on one line, and write `\\u0023` for a `#` after a space";
        return refuse("is JSON with a line break or ` #`, at which Coolify would cut it off", hint);
    } else if value.contains("\\$") || serde_json::from_str::<Json>(value).is_err() {
        return refuse("is JSON that Coolify and Compose would read in different ways", ENCODE);
    } else {
        value.replace('$', "$$")
    };
    if is_for_build && spelt != value {
        return refuse("has a `'` or a `$` that Coolify cannot pass to a build", ENCODE);
    }
    Ok(spelt)
}

/// The Docker option that sets `entrypoint`.
pub fn entrypoint_option(entrypoint: &str) -> Result<String, Block> {
    let unquotable = Block::new(
        "Coolify has no way to quote this entrypoint",
        "use one line with no backslash, and no `'` beside a `\"`, a `$` or a backtick",
    );
    let is_option = |word: &&str| DOCKER_OPTIONS.split_whitespace().any(|option| option == *word);
    if let Some(option) = entrypoint.split([' ', '=', '\'', '"']).find(is_option) {
        let reason =
            format!("Coolify would take `{option}` in this entrypoint for an option of Docker's own");
        return Err(Block::new(reason, "use the flag's short form, a variable or a script"));
    }
    let quote = match entrypoint {
        _ if entrypoint.contains(['\n', '\r', '\\']) => return Err(unquotable),
        _ if !entrypoint.contains(['"', '$', '`']) => '"',
        _ if !entrypoint.contains('\'') => '\'',
        _ => return Err(unquotable),
    };
    Ok(format!("--entrypoint {quote}{entrypoint}{quote}"))
}
