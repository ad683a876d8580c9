//! The web page of pauseless. Its files are served as they are written: there is no build step.

use include_dir::{Dir, include_dir};

pub struct File {
    pub content_type: &'static str,
    pub contents: &'static [u8],
}

/// A file under `page/`.
pub fn file(path: &str) -> Option<File> {
    let content_type = match path.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    Some(File { content_type, contents: PAGE.get_file(path)?.contents() })
}

/// The page loads only its own files, calls only its own gateway, cannot be framed, and cannot
/// turn text into markup.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

static PAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR/page");
