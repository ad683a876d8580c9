//! Content encodings. Only a side copy is ever decoded: what is relayed keeps its bytes.

use std::borrow::Cow;
use std::io::{self, Write};

use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its content encoding is unknown")]
    Unknown,
    #[error("it is too large when decompressed")]
    TooLarge,
    #[error("it cannot be decompressed")]
    Damaged,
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

    pub fn is_identity(&self) -> bool {
        matches!(self.0, Codec::Identity)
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
