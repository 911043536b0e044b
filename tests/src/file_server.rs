//! An HTTP server for a directory, which stands in for a package registry's mirror.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::{fs, thread};

/// Serves a directory on loopback until the tests end, and returns its URL. A path that ends with a
/// slash gets the `index.html` there.
pub fn serve_files(directory: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
    let address = format!("http://{}", listener.local_addr().expect("find the port"));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(path) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else {
                continue;
            };
            let (name, kind) = if path.ends_with('/') {
                ("index.html", "text/html")
            } else {
                ("", "application/octet-stream")
            };
            let file = fs::read(directory.join(format!(".{path}{name}")));
            let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
            let length = body.len();
            let head = format!(
                "HTTP/1.0 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\r\n"
            );
            // If a download fails, the client reports that.
            let _ = client.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    address
}
