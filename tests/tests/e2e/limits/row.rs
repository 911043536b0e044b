//! A row of the table of limits, and what must happen on either side of it.

use agentd_tests::Output;

/// A refusal has the form in which the CLI prints it.
pub type Outcome = Result<(), String>;

pub struct Row {
    what: &'static str,
    pub limit: usize,
    code: &'static str,
    name: String,
    within: Option<&'static str>,
}

pub fn refused(what: &'static str, limit: usize) -> Row {
    Row { what, limit, code: "LIMIT_EXCEEDED", name: limit.to_string(), within: None }
}

pub fn invalid(what: &'static str, limit: usize) -> Row {
    refused(what, limit).with_code("INVALID_ARGUMENT")
}

impl Row {
    pub fn with_code(self, code: &'static str) -> Self {
        Self { code, ..self }
    }

    /// How the refusal names the limit, if not by its number.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// At the limit the attempt gets further, and fails with this text.
    pub fn else_fails(self, text: &'static str) -> Self {
        Self { within: Some(text), ..self }
    }

    /// Tries one more than the limit and then the limit, which shows that the refusal did no harm.
    #[track_caller]
    pub fn check(&self, attempt: impl Fn(usize) -> Outcome) {
        self.assert_refusal(attempt(self.limit + 1));
        match (attempt(self.limit), self.within) {
            (Ok(()), None) => {}
            (Err(error), Some(text)) if error.contains(text) => {}
            (outcome, _) => panic!("{}, at the limit: {outcome:?}", self.what),
        }
    }

    #[track_caller]
    pub fn assert_refusal(&self, outcome: Outcome) {
        let is_clear = |error: &String| error.contains(self.code) && error.contains(&self.name);
        assert!(
            outcome.as_ref().is_err_and(is_clear),
            "{}, past the limit: {outcome:?}",
            self.what
        );
    }
}

pub fn of_call<T>(result: Result<T, agentd_client::Error>) -> Outcome {
    result.map(drop).map_err(|it| format!("{}: {}. {}", it.code(), it.message(), it.fix()))
}

pub fn of_status<T>(result: Result<T, tonic::Status>) -> Outcome {
    result.map(drop).map_err(|it| format!("{}: {}", it.details().escape_ascii(), it.message()))
}

pub fn of_command(output: &Output) -> Outcome {
    if output.is_success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}
