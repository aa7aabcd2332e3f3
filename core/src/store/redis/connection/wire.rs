//! Commands to bytes and bytes to replies, through TLS if there is any. It does no I/O of its own, so a blocked thread
//! and an event loop can both use it.

use std::io::{self, Write};

use redis::{Cmd, Value};

use crate::store::redis::fault::Fault;

/// No reply of the script, nor any error, comes near this.
const LONGEST_REPLY: usize = 16 << 20;

#[derive(Default)]
pub struct Wire {
    unsent: Vec<u8>,
    /// The start of the replies that are still owed.
    unread: Vec<u8>,
    #[cfg(feature = "tls")]
    tls: Option<Box<rustls::ClientConnection>>,
}

impl Wire {
    /// The handshake goes along with the first command.
    #[cfg(feature = "tls")]
    pub(super) fn through(mut session: rustls::ClientConnection) -> Self {
        session.set_buffer_limit(None);
        Self { tls: Some(Box::new(session)), ..Self::default() }
    }

    pub fn queue(&mut self, command: &Cmd) -> io::Result<()> {
        #[cfg(feature = "tls")]
        if let Some(session) = &mut self.tls {
            return session.writer().write_all(&command.get_packed_command());
        }
        command.write_packed_command(&mut self.unsent);
        Ok(())
    }

    /// Writes what is queued. After an error that passes, the next call goes on from there.
    pub fn send(&mut self, mut socket: impl Write) -> io::Result<()> {
        #[cfg(feature = "tls")]
        while let Some(session) = self.tls.as_mut().filter(|session| session.wants_write()) {
            session.write_tls(&mut self.unsent)?;
        }
        while !self.unsent.is_empty() {
            let written = socket.write(&self.unsent)?;
            self.unsent.drain(..written);
        }
        Ok(())
    }

    /// Takes in what one read gave, which is nothing if the server has closed the connection.
    pub fn absorb(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Err(io::Error::new(io::ErrorKind::BrokenPipe, "the connection was closed"));
        }
        #[cfg(feature = "tls")]
        if let Some(session) = &mut self.tls {
            let mut rest = bytes;
            while !rest.is_empty() && session.read_tls(&mut rest)? > 0 {
                let length = session.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
                let start = self.unread.len();
                self.unread.resize(start + length, 0);
                io::Read::read_exact(&mut session.reader(), &mut self.unread[start..])?;
            }
            return Ok(());
        }
        self.unread.extend_from_slice(bytes);
        Ok(())
    }

    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }

    /// The next reply, if all of it has come. All that is asked on a wire is answered with a string or with one line.
    pub fn next_reply(&mut self) -> Result<Option<Value>, Fault> {
        let nonsense = || Fault::down("its answer is not one that Redis gives");
        let Some(line_end) = self.unread.iter().position(|&byte| byte == b'\n').map(|index| index + 1) else {
            return if self.unread.len() > LONGEST_REPLY { Err(nonsense()) } else { Ok(None) };
        };
        let line = &self.unread[..line_end];
        let length = line.strip_prefix(b"$").and_then(|rest| str::from_utf8(rest.trim_ascii_end()).ok()?.parse().ok());
        let (reply, end) = match length {
            None => (redis::parse_redis_value(line).map_err(|_| nonsense())?, line_end),
            Some(LONGEST_REPLY..) => return Err(nonsense()),
            Some(length) => match self.unread.get(line_end..line_end + length + 2) {
                Some(string) => (Value::BulkString(string[..length].to_vec()), line_end + length + 2),
                None => return Ok(None),
            },
        };
        self.unread.drain(..end);
        Ok(Some(reply))
    }
}

#[cfg(test)]
mod tests {
    use redis::Value;

    use super::Wire;

    #[test]
    fn replies_are_the_same_however_their_bytes_are_cut() {
        let bytes = b"+OK\r\n$4\r\n\r\n$\n\r\n$-1\r\n-NOSCRIPT no\r\n$0\r\n\r\n";
        for size in 1..=bytes.len() {
            let (mut wire, mut replies) = (Wire::default(), Vec::new());
            for piece in bytes.chunks(size) {
                wire.absorb(piece).unwrap();
                replies.extend(std::iter::from_fn(|| wire.next_reply().unwrap()));
            }
            assert_eq!(replies.remove(3).extract_error().unwrap_err().code(), Some("NOSCRIPT"));
            let string = |bytes: &[u8]| Value::BulkString(bytes.to_vec());
            assert_eq!(replies, [Value::Okay, string(b"\r\n$\n"), Value::Nil, string(b"")]);
            assert!(!wire.has_unread());
        }
    }

    #[test]
    fn what_is_no_reply_is_a_fault() {
        for bytes in ["HTTP/1.1 400 Bad Request\r\n", "$18446744073709551615\r\n", "*2\r\n"] {
            let mut wire = Wire::default();
            wire.absorb(bytes.as_bytes()).unwrap();
            assert!(wire.next_reply().is_err(), "{bytes}");
        }
    }
}
