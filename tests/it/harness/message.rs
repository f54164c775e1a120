//! HTTP request and response types, shared by the test clients and the mock upstream.

/// Header fields in order, including duplicates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Headers(pub Vec<(String, String)>);

impl Headers {
    /// Returns the first value of the field. `name` is case-insensitive.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_all(name).first().copied()
    }

    pub fn get_all(&self, name: &str) -> Vec<&str> {
        let matching_fields = self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        matching_fields.map(|(_, value)| value.as_str()).collect()
    }

    /// Returns the fields with lowercase names, sorted by name and without `excluded_names`, for
    /// comparing two messages.
    pub fn to_normalized(&self, excluded_names: &[&str]) -> Vec<(String, String)> {
        let lowercased = self.0.iter().map(|(name, value)| (name.to_lowercase(), value.clone()));
        let mut fields: Vec<_> =
            lowercased.filter(|(name, _)| !excluded_names.contains(&&**name)).collect();
        fields.sort_by(|left, right| left.0.cmp(&right.0));
        fields
    }

    fn append(&mut self, name: &str, value: &str) {
        self.0.push((name.to_owned(), value.to_owned()));
    }

    fn set(&mut self, name: &str, value: &str) {
        self.0.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
        self.append(name, value);
    }

    pub(super) fn is_chunked(&self) -> bool {
        self.get("transfer-encoding").is_some_and(|coding| coding.eq_ignore_ascii_case("chunked"))
    }

    /// Serializes the whole message. A chunked body is split into 1,000-byte chunks.
    fn encode(&self, start_line: &str, body: &[u8]) -> Vec<u8> {
        let fields = self.0.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let mut bytes = format!("{start_line}\r\n{}\r\n", String::from_iter(fields)).into_bytes();
        if self.is_chunked() {
            for chunk in body.chunks(1000).chain([&[][..]]) {
                bytes
                    .extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
            }
        } else {
            bytes.extend(body);
        }
        bytes
    }
}

/// Builds a GET request for `target` with host `example.com` and no User-Agent.
pub fn get(target: &str) -> Request {
    build_request("GET", target)
}

/// Builds a request with host `example.com` and no User-Agent.
pub fn build_request(method: &str, target: &str) -> Request {
    let (method, target) = (method.to_owned(), target.to_owned());
    Request { method, target, headers: Headers::default(), body: Vec::new() }.host("example.com")
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Request {
    /// Appends a header field, keeping any existing field with the same name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.append(name, value);
        self
    }

    pub fn host(mut self, host: &str) -> Self {
        self.headers.set("Host", host);
        self
    }

    pub fn user_agent(mut self, user_agent: &str) -> Self {
        self.headers.set("User-Agent", user_agent);
        self
    }

    /// Sets X-Forwarded-For, as a frontend proxy would.
    pub fn forwarded_for(mut self, client_address: &str) -> Self {
        self.headers.set("X-Forwarded-For", client_address);
        self
    }

    /// Sets a body with a Content-Length.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self.headers.set("Content-Length", &self.body.len().to_string());
        self
    }

    pub fn chunked_body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self.header("Transfer-Encoding", "chunked")
    }

    /// Decodes the body as UTF-8, replacing invalid sequences.
    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.headers.encode(&format!("{} {} HTTP/1.1", self.method, self.target), &self.body)
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl From<&http::response::Parts> for Response {
    /// Creates a response with an empty body.
    fn from(parts: &http::response::Parts) -> Self {
        let fields = parts.headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        Self { status: parts.status.as_u16(), headers: Headers(fields.collect()), body: Vec::new() }
    }
}

impl Response {
    /// Returns the body, with the value of `X-Request-Id` replaced by a placeholder.
    pub fn to_masked_text(&self) -> String {
        let id = self.headers.get("x-request-id");
        id.map_or_else(|| self.to_text(), |id| self.to_text().replace(id, "<id>"))
    }

    /// Creates a response with a Content-Length.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let length = body.len().to_string();
        Self { status, headers: Headers::default(), body }.header("Content-Length", &length)
    }

    pub fn new_chunked(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Headers::default(), body: body.into() }
            .header("Transfer-Encoding", "chunked")
    }

    /// Appends a header field, keeping any existing field with the same name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.append(name, value);
        self
    }

    /// Decodes the body as UTF-8, replacing invalid sequences.
    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let status = http::StatusCode::from_u16(self.status).unwrap();
        self.headers.encode(&format!("HTTP/1.1 {status}"), &self.body)
    }
}
