//! Collecting the rows of a query.

use rusqlite::{Connection, Params, Row};

use super::Result;

pub fn rows<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    convert: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(db.prepare(sql)?.query_map(params, convert)?.collect::<Result<_, _>>()?)
}
