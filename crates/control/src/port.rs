//! The gateway's port, kept from other users while sessions point at it.
//!
//! Between two gateways no one listens, and whoever took the port would get the sessions' keys. So
//! `run` binds it too, without listening. `SO_REUSEPORT` lets only one user's sockets share a port.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

/// Listens on a port that may be reserved. It fails if anything listens there already.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    // The system would let two of this user's gateways listen, and share the requests between them.
    if TcpStream::connect_timeout(&address, MAX_CONNECT_TIME).is_ok() {
        return Err(io::ErrorKind::AddrInUse.into());
    }
    let socket = shared(address)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(MAX_PENDING_CONNECTIONS)?;
    Ok(socket.into())
}

/// A socket that keeps other users from binding the port until it is dropped. It accepts no
/// connection.
pub struct Reservation {
    _socket: Socket,
}

/// Reserves the port, on Linux only. macOS may hand a connection to the socket that does not
/// listen, and so lose it.
pub fn reserve(address: SocketAddr) -> io::Result<Reservation> {
    if !cfg!(target_os = "linux") {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let socket = shared(address)?;
    socket.bind(&address.into())?;
    Ok(Reservation { _socket: socket })
}

fn shared(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_port(cfg!(target_os = "linux"))?;
    Ok(socket)
}

const MAX_CONNECT_TIME: Duration = Duration::from_secs(1);
const MAX_PENDING_CONNECTIONS: i32 = 1_024;
