//! The files that pages load. All are in the binary. `idiomorph.min.js` is Idiomorph 0.8.0, under the 0BSD licence.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;

/// Each file's name, content type and content.
const ASSETS: [(&str, &str, &str); 4] = [
    ("style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("app.js", "text/javascript; charset=utf-8", include_str!("assets/app.js")),
    ("idiomorph.min.js", "text/javascript; charset=utf-8", include_str!("assets/idiomorph.min.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// The URL holds a hash of the assets, so a browser may cache them for ever.
pub(super) fn url(name: &str) -> String {
    static HASH: LazyLock<u64> =
        LazyLock::new(|| BuildHasherDefault::<DefaultHasher>::new().hash_one(ASSETS));
    format!("assets/{name}?{:x}", *HASH)
}

pub(super) async fn serve(Path(name): Path<String>) -> Result<impl IntoResponse, StatusCode> {
    let (_, content_type, content) =
        ASSETS.into_iter().find(|asset| asset.0 == name).ok_or(StatusCode::NOT_FOUND)?;
    Ok(([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "max-age=31536000, immutable")], content))
}
