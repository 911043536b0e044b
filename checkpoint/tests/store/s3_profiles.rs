//! Credentials from `~/.aws`, on a real MinIO.

use std::fs;
use std::time::Duration;

use agentd_checkpoint::{Journal, Result, Store, s3_variables_for_container};
use agentd_tests::Minio;
use agentd_types::ErrorCode;
use serde_json::json;
use tempfile::TempDir;

const KEYS: &str = "aws_access_key_id = test-access-key\naws_secret_access_key=test-secret-key\n";

struct Home {
    directory: TempDir,
    minio: Minio,
}

impl Home {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join(".aws")).unwrap();
        Self { directory, minio: Minio::start() }
    }

    /// `ENDPOINT` in `contents` stands for the setting that names the server.
    fn write(&self, name: &str, contents: &str) {
        let contents =
            contents.replace("ENDPOINT", &format!("endpoint_url = http://{}", self.minio.address));
        fs::write(self.directory.path().join(".aws").join(name), contents).unwrap();
    }

    fn variables(&self, profile: &str) -> Vec<(String, String)> {
        let home = self.directory.path().to_str().unwrap();
        vec![("HOME".into(), home.into()), ("AWS_PROFILE".into(), profile.into())]
    }

    async fn open(&self, profile: &str) -> Result<Journal> {
        let store = Store::open_with(&self.minio.location(), self.variables(profile)).await?;
        Ok(Journal::new(store.with_prefix("one")))
    }

    fn write_command_output(&self, secret_key: &str, expiration: &str) {
        let output = json!({"Version": 1, "AccessKeyId": Minio::ACCESS_KEY, "SecretAccessKey": secret_key, "Expiration": expiration});
        self.write("output", &output.to_string());
    }
}

#[tokio::test]
async fn a_profile_gives_keys_and_a_server_however_its_files_were_saved() {
    let home = Home::new();
    let config = "# Ours\n[default]\nENDPOINT\n\n[profile Work]\ns3 =\n  endpoint_url = no\n\nENDPOINT\n[sso-session Work]\nrole_arn = no\n";
    let credentials = format!("[default]\n{KEYS}\n; Ours\n[Work]\n{KEYS}");
    for save in [str::to_owned, |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        home.write("config", &save(config));
        home.write("credentials", &save(&credentials));
        for profile in ["", "Work"] {
            home.open(profile).await.unwrap();
            let variables = s3_variables_for_container(home.variables(profile)).unwrap();
            Store::open_with(&home.minio.location(), variables.into_iter().collect())
                .await
                .unwrap();
        }
    }
}

#[tokio::test]
async fn keys_in_variables_come_before_any_profile() {
    let home = Home::new();
    home.write("config", "[default\n");
    let variables = [home.variables(""), home.minio.variables()].concat();
    Store::open_with(&home.minio.location(), variables).await.unwrap();
}

#[tokio::test]
async fn a_named_profile_gives_the_server_for_keys_in_variables() {
    let home = Home::new();
    home.write(
        "config",
        "[profile a]\nendpoint_url = no\nservices = ours\n[services ours]\ns3 =\n  ENDPOINT\n",
    );
    let keys = home.minio.variables().into_iter().filter(|(name, _)| name.contains("KEY"));
    let variables = s3_variables_for_container(keys.chain(home.variables("a"))).unwrap();
    assert_eq!(variables["AWS_ENDPOINT_URL"], format!("http://{}", home.minio.address));
}

#[tokio::test]
async fn keys_that_are_replaced_in_the_file_are_taken_up() {
    let home = Home::new();
    home.write("credentials", &format!("[default]\nENDPOINT\n{KEYS}"));
    let mut journal = home.open("").await.unwrap();
    home.write("credentials", &format!("[default]\n{}", KEYS.replace("test-secret", "other")));
    let refusal = async {
        loop {
            match journal.head().await {
                Ok(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(error) => break error.to_string(),
            }
        }
    };
    let refusal = tokio::time::timeout(Duration::from_secs(60), refusal).await.unwrap();
    assert!(refusal.contains("SignatureDoesNotMatch"), "{refusal}");
}

#[tokio::test]
async fn a_command_is_run_again_only_when_its_credentials_are_about_to_expire() {
    let home = Home::new();
    home.write("config", "[default]\nENDPOINT\ncredential_process = cat ~/.aws/output; true\n");
    home.write_command_output(Minio::SECRET_KEY, "2001-01-01T00:00:00Z");
    let mut journal = home.open("").await.unwrap();
    home.write_command_output("revoked", "2001-01-01T00:00:00Z");
    assert!(journal.head().await.is_err());

    home.write_command_output(Minio::SECRET_KEY, "2999-01-01T00:00:00.5+02:00");
    journal.head().await.unwrap();
    home.write_command_output("never read", "2999-01-01T00:00:00Z");
    journal.head().await.unwrap();
    let refusal = s3_variables_for_container(home.variables("")).unwrap_err();
    assert!(refusal.to_string().contains("a container cannot run"), "{refusal}");
}

#[tokio::test]
async fn what_is_wrong_with_a_profile_is_named_and_no_key_is() {
    let home = Home::new();
    let cases = [
        ("[default]\n", "Work", "AWS_PROFILE names \"Work\""),
        ("[default]\nregion = eu-west-1\n", "", "no credentials"),
        ("[default test-secret-key\n", "", ".aws/config: line"),
        (
            "[default]\nENDPOINT\ncredential_process = echo log in again >&2; false\n",
            "",
            "log in again",
        ),
        (
            "[default]\nENDPOINT\ncredential_process = echo '\"test-secret-key\"'\n",
            "",
            "did not print JSON",
        ),
        ("[default]\nENDPOINT\ncredential_process = yes\n", "", "its command failed"),
        (
            "[default]\nENDPOINT\naws_access_key_id = a\n b\naws_secret_access_key = c\n",
            "",
            "a character",
        ),
    ];
    for (config, profile, expected) in cases {
        home.write("config", config);
        let error = home.open(profile).await.err().unwrap();
        assert_eq!(error.code(), ErrorCode::InvalidArgument, "{error}");
        let error = error.to_string();
        assert!(error.contains(expected) && !error.contains(Minio::SECRET_KEY), "{error}");
    }
}
