//! Says why a request failed. A server's answer can repeat the keys, so only its code is shown.

use data_bridge_kv::{Error, ErrorKind};

fn texts(error: &object_store::Error) -> Vec<String> {
    let first: &dyn std::error::Error = error;
    std::iter::successors(Some(first), |error| error.source()).map(|it| it.to_string()).collect()
}

fn code_in(text: &str) -> Option<&str> {
    let code = text.split_once("<Code>")?.1.split_once("</Code>")?.0;
    Some(code).filter(|code| code.len() < 64 && code.chars().all(|c| c.is_ascii_alphanumeric()))
}

/// Whether the object is absent. An absent bucket gives the same status.
pub fn is_absent(error: &object_store::Error) -> bool {
    matches!(error, object_store::Error::NotFound { .. })
        && code_in(&error.to_string()) != Some("NoSuchBucket")
}

/// Whether a read has asked for bytes that start after the object's end. The client has no kind for that.
pub fn is_past_end(error: &object_store::Error) -> bool {
    let text = texts(error).join(" ");
    text.contains("status code: 416") || text.contains("Wanted range starting at")
}

pub fn describe(doing: &str, error: &object_store::Error) -> Error {
    const NO_CONDITIONS: &str = "the server has no conditional writes, which fencing needs";
    const NO_REGION: &str = "the bucket is in another region; check AWS_REGION";
    let texts = texts(error);
    let whole = texts.join(" ");
    let status = whole.split_once("status code: ").and_then(|(_, rest)| rest.get(..3));
    let why = match (code_in(&whole), status) {
        (Some("NoSuchBucket"), _) => "there is no such bucket; make it, or correct the URL".into(),
        (Some("InvalidAccessKeyId"), _) => {
            "the server does not know the access key; check AWS_ACCESS_KEY_ID".into()
        }
        (Some("SignatureDoesNotMatch"), _) => {
            "the secret key is wrong; check AWS_SECRET_ACCESS_KEY".into()
        }
        (Some("AccessDenied"), _) => "access is denied; check what the keys may do there".into(),
        (Some("PermanentRedirect" | "AuthorizationHeaderMalformed"), _) => NO_REGION.into(),
        _ if whole.contains("redirect without LOCATION") => NO_REGION.into(),
        (_, Some("501")) => NO_CONDITIONS.into(),
        _ if matches!(error, object_store::Error::NotImplemented { .. }) => NO_CONDITIONS.into(),
        (Some(code), _) => format!("the server answered {code}"),
        (None, Some(status @ ("401" | "403"))) => {
            format!("access is denied with status {status}; check the keys")
        }
        (None, Some(status)) => format!("the server answered with status {status}"),
        _ if whole.contains("Server returned") => "the server answered with an error".into(),
        _ => texts.last().cloned().unwrap_or_default(),
    };
    Error::new(ErrorKind::Io, format!("cannot {doing}: {why}"))
}
