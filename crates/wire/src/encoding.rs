//! Content encodings. Only a side copy is ever decoded: what is relayed keeps its bytes.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::sync::Mutex;

use bytes::Bytes;
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use zstd::zstd_safe::DCtx;

use crate::Pieces;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its content encoding is unknown")]
    Unknown,
    #[error("it is too large when decompressed")]
    TooLarge,
    #[error("it cannot be decompressed")]
    Damaged,
}

/// Decodes a whole body, and gives it to `take` in parts that are still in the processor's cache.
pub fn decode<E: From<Error>>(
    headers: &HeaderMap,
    body: &[u8],
    limit: usize,
    mut take: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    if !is_zstd(headers) {
        let mut decoder = Decoder::new(headers, limit)?;
        return body.chunks(ENCODED_PART_BYTES).try_for_each(|part| take(&decoder.push(part)?));
    }
    // A client may send zstd with every request, and a new context costs a window of fresh pages.
    static SPARE: Mutex<Option<DCtx>> = Mutex::new(None);
    let mut context = SPARE.lock().ok().and_then(|mut spare| spare.take()).unwrap_or_default();
    let mut reader = zstd::stream::read::Decoder::with_context(body, &mut context);
    let (mut part, mut room) = ([0; DECODED_PART_BYTES], limit);
    while let size @ 1.. = reader.read(&mut part).map_err(|_| Error::Damaged)? {
        room = room.checked_sub(size).ok_or(Error::TooLarge)?;
        take(&part[..size])?;
    }
    drop(reader);
    if let Ok(mut spare) = SPARE.lock() {
        *spare = Some(context).filter(|context| context.sizeof() <= MAX_SPARE_BYTES);
    }
    Ok(())
}

pub fn is_zstd(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_ENCODING).is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"zstd"))
}

/// At the quickest of the usual levels.
pub fn to_zstd(body: &Pieces) -> io::Result<Pieces> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
    encoder.set_pledged_src_size(Some(body.size() as u64))?;
    body.0.iter().try_for_each(|piece| encoder.write_all(piece))?;
    Ok(Bytes::from(encoder.finish()?).into())
}

/// Decodes a body as it arrives, up to a limit on the total.
pub struct Decoder(Codec);

enum Codec {
    Identity,
    Gzip(MultiGzDecoder<Capped>),
    Deflate(ZlibDecoder<Capped>),
    Brotli(Box<brotli_decompressor::DecompressorWriter<Capped>>),
    Zstd(zstd::stream::write::Decoder<'static, Capped>),
}

impl Decoder {
    pub fn new(headers: &HeaderMap, limit: usize) -> Result<Self, Error> {
        let name = headers.get(CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase());
        let sink = Capped { bytes: Vec::new(), room: limit, overflowed: false };
        Ok(Self(match name.as_deref().unwrap_or_default() {
            b"" | b"identity" => Codec::Identity,
            b"gzip" | b"x-gzip" => Codec::Gzip(MultiGzDecoder::new(sink)),
            b"deflate" => Codec::Deflate(ZlibDecoder::new(sink)),
            b"br" => Codec::Brotli(brotli_decompressor::DecompressorWriter::new(sink, 8192).into()),
            b"zstd" => {
                Codec::Zstd(zstd::stream::write::Decoder::new(sink).map_err(|_| Error::Damaged)?)
            }
            _ => return Err(Error::Unknown),
        }))
    }

    /// What the next chunk adds to the decoded body.
    pub fn push<'a>(&mut self, chunk: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
        let feed = |codec: &mut dyn Write| codec.write_all(chunk).and_then(|()| codec.flush());
        let (outcome, sink) = match &mut self.0 {
            Codec::Identity => return Ok(chunk.into()),
            Codec::Gzip(codec) => (feed(codec), codec.get_mut()),
            Codec::Deflate(codec) => (feed(codec), codec.get_mut()),
            Codec::Brotli(codec) => (feed(codec), codec.get_mut()),
            Codec::Zstd(codec) => (feed(codec), codec.get_mut()),
        };
        match outcome {
            Ok(()) => Ok(std::mem::take(&mut sink.bytes).into()),
            Err(_) if sink.overflowed => Err(Error::TooLarge),
            Err(_) => Err(Error::Damaged),
        }
    }
}

struct Capped {
    bytes: Vec<u8>,
    room: usize,
    overflowed: bool,
}

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.overflowed |= bytes.len() > self.room;
        if self.overflowed {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.room -= bytes.len();
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

const ENCODED_PART_BYTES: usize = 16 << 10;
const DECODED_PART_BYTES: usize = 32 << 10;
const MAX_SPARE_BYTES: usize = 4 << 20;
