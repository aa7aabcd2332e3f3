//! A request in a few dozen bytes, as it waits for its turn.

use super::log::{Entry, Micros};

/// The time, the status and the length of the text.
const HEAD_BYTES: usize = 8 + 2 + 4;

pub(super) struct Record<'a> {
    pub time: Micros,
    pub status: Option<u16>,
    /// The peer, the method, the target, and each header's name and value, with newlines between.
    text: &'a [u8],
}

impl<'a> Record<'a> {
    pub(super) fn write(time: Micros, entry: &Entry, bytes: &mut Vec<u8>) {
        let text: [&[u8]; 6] = [&entry.peer, b"\n", &entry.method, b"\n", &entry.target, &entry.headers];
        bytes.extend(time.to_le_bytes());
        bytes.extend(entry.status.unwrap_or(0).to_le_bytes());
        bytes.extend((text.iter().map(|part| part.len()).sum::<usize>() as u32).to_le_bytes());
        text.iter().for_each(|part| bytes.extend_from_slice(part));
    }

    pub(super) fn read_all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let head = bytes.split_off(..HEAD_BYTES)?;
            let (time, status, length) = (head.first_chunk()?, head[8..].first_chunk()?, head.last_chunk()?);
            Some(Self {
                time: Micros::from_le_bytes(*time),
                status: Some(u16::from_le_bytes(*status)).filter(|&status| status != 0),
                text: bytes.split_off(..u32::from_le_bytes(*length) as usize)?,
            })
        })
    }

    /// The peer, the method, the target, and then each header's name and value.
    pub(super) fn fields(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.text.split(|&byte| byte == b'\n')
    }
}
