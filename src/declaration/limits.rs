//! Bounds on input, far above real use, past which a file is refused quickly and in bounded memory.

pub const MIB: usize = 1024 * 1024;
/// The size of a declaration file.
pub const DECLARATION_BYTES: usize = 4 * MIB;
/// The size of a file that a declaration names, and of a folder that a compose file mounts.
pub const LOCAL_FILE_BYTES: usize = 64 * MIB;
/// The entries in a folder that a compose file mounts.
pub const MOUNTED_FILES: usize = 500;
/// The levels of lists and maps, of `extends`, and of vars that use vars.
pub const DEPTH: usize = 32;
/// What a file may grow to through aliases, and a scope through vars.
pub const EXPANDED_BYTES: usize = 32 * MIB;
/// What all scopes together may grow to, with the files that they extend or mount. References may copy as much again.
pub const PROJECT_BYTES: usize = 96 * MIB;
/// The levels of lists and maps in a CloudFormation template.
pub const TEMPLATE_DEPTH: usize = 64;
