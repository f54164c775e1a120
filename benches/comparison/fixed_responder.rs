//! The lower bound for a refusal: a server that writes a fixed response.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Responds to each read with a fixed 403, parsing nothing and logging nothing.
pub fn run_fixed_responder(listen: &str) -> ! {
    const RESPONSE: &[u8] = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 11\r\n\r\nForbidden.\n";
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind(listen).await.unwrap();
        loop {
            let (mut socket, _) = listener.accept().await.unwrap();
            socket.set_nodelay(true).unwrap();
            tokio::spawn(async move {
                let mut request = [0; 4096];
                while matches!(socket.read(&mut request).await, Ok(1..))
                    && socket.write_all(RESPONSE).await.is_ok()
                {}
            });
        }
    })
}
