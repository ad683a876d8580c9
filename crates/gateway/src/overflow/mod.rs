#[derive(Default)]
pub struct Overflow {}

pub(crate) fn routes() -> axum::Router<std::sync::Arc<crate::Gateway>> {
    axum::Router::new()
}
