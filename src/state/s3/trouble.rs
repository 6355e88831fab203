//! What a failed request to S3 means, in words that quote nothing of its reply but the error code.

use object_store::Error as Raw;

use crate::model::{Error, Fault};

const CHECK_PLACE: &str = "check the bucket, region, endpoint and key under `state` in platform.yaml";
const CHECK_ACCESS: &str = "check the AWS credentials: they need s3:GetObject, s3:PutObject and s3:DeleteObject \
                            under the prefix, s3:ListBucket and the use of any KMS key, and may be limited to some orgs; on AWS the bucket must also belong to \
                            `state.account` or else `aws.account`, where one is set";

pub enum Trouble {
    NoKey,
    /// The condition did not hold, or another write was under way.
    Contested,
    /// R2's limit of one write a second for each key.
    TooFast,
    Throttled,
    /// The credentials have expired, or cannot be renewed.
    SignedOut(String),
    /// A 5xx or no reply.
    Passing(String),
    Denied(String),
    Lasting(String),
}

impl Trouble {
    /// `object_store` keeps its HTTP errors private, so the status and code are taken from their text.
    pub fn of(error: &Raw) -> Self {
        if let Raw::Generic { source, .. } = error
            && let Some(own) = source.downcast_ref::<Error>().filter(|own| own.fault == Fault::Refused)
        {
            return Self::SignedOut(own.message.clone());
        }
        let text = error.to_string();
        let after = |lead: &str| {
            let word = text.split_once(lead)?.1.split(|c: char| !c.is_ascii_alphanumeric()).next();
            word.filter(|word| (1..64).contains(&word.len()))
        };
        let status = after("status code: ").and_then(|status| status.parse::<u16>().ok());
        let code = after("<Code>");
        let answer = match (status, code) {
            (Some(status), Some(code)) => format!("the store answered {status} {code}"),
            (Some(status), None) => format!("the store answered {status}"),
            (None, _) => "the store gave no usable reply".to_owned(),
        };
        match (error, status, code) {
            (_, _, Some("NoSuchBucket")) => Self::Lasting("there is no such bucket".to_owned()),
            (Raw::Precondition { .. } | Raw::AlreadyExists { .. }, ..) => Self::Contested,
            // Any other 404 may come from something that is not S3, and must not read as "no state".
            (_, Some(404), Some("NoSuchKey")) => Self::NoKey,
            (_, _, Some("ExpiredToken" | "TokenRefreshRequired")) => {
                Self::SignedOut("the AWS credentials have expired".to_owned())
            }
            (_, Some(429), _) => Self::TooFast,
            (_, Some(503), _) => Self::Throttled,
            (_, Some(400), Some("KMS")) => Self::Lasting("the KMS key cannot be used".to_owned()),
            (_, Some(401 | 403), _) => Self::Denied(answer),
            (_, Some(408 | 500 | 502..), _) | (_, _, Some("RequestTimeout")) => Self::Passing(answer),
            (_, None, _) if let Some((_, why)) = text.split_once("HTTP error: the reply ") => {
                Self::Lasting(format!("the store's reply {why}"))
            }
            (_, None, _) if text.contains("redirect without LOCATION") => {
                Self::Lasting("the bucket is in another region".to_owned())
            }
            (_, None, _) => Self::Passing(answer),
            _ => Self::Lasting(answer),
        }
    }

    pub fn why(&self) -> &str {
        match self {
            Self::NoKey => "there is no such key",
            Self::Contested => "other writes are in the way",
            Self::TooFast | Self::Throttled => "the store asks for fewer requests",
            Self::Passing(why) | Self::SignedOut(why) | Self::Denied(why) | Self::Lasting(why) => why,
        }
    }

    pub fn error(&self, verb: &str, place: &str) -> Error {
        Error::new(format!("cannot {verb} {place}: {}", self.why())).hint(match self {
            Self::Denied(_) => CHECK_ACCESS,
            Self::NoKey | Self::Lasting(_) => CHECK_PLACE,
            Self::Passing(_) => "check the network and the store's endpoint, then run the command again",
            Self::SignedOut(_) => {
                "get new credentials, as with `aws login` or `aws sso login`, then run the command again"
            }
            Self::Contested | Self::TooFast | Self::Throttled => "run the command again",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_an_object_is_not_taken_for_what_went_wrong() {
        let trouble = |why: &str| {
            let source = format!("Error performing GET http://s3.example/orgs/redirects.json in 1s - {why}");
            Trouble::of(&Raw::Generic { store: "S3", source: source.into() })
        };
        assert!(matches!(trouble("HTTP error: connection reset"), Trouble::Passing(_)));
        assert!(matches!(trouble("Received redirect without LOCATION"), Trouble::Lasting(_)));
    }
}
