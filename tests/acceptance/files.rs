//! The manifest, the template and the bundles that the cases send.

use std::{fs, io, path::Path};

use beanpole::local;
use serde_json::{Value, json};

pub const VARIABLES: &str = "aws:elasticbeanstalk:application:environment";
pub const INSTANCES: &str = "aws:ec2:instances";
pub const COMMAND: &str = "aws:elasticbeanstalk:command";
pub const UPDATES: &str = "aws:autoscaling:updatepolicy:rollingupdate";
pub const BALANCER: &str = "aws:elbv2:loadbalancer";

/// The value of every variable and secret begins with this, so that the report can hide it.
pub const VALUE: &str = "acceptance-value-";
/// The variable that makes the application fail its health check, and the value that it is given.
pub const SICK: [&str; 2] = ["SICK", "acceptance-value-sick"];

#[derive(Clone, Default, PartialEq)]
pub struct Files {
    /// The manifest's keys, but for `environments`.
    pub manifest: Value,
    /// The keys of its one entry.
    pub entry: Value,
    /// The entry's name, if it is not the environment's.
    pub name: Option<&'static str>,
    template: Value,
}

impl Files {
    /// One small instance behind an application load balancer, with enhanced health and rolling
    /// updates. It follows the labels that begin with `v`.
    pub fn new(platform: &str, profile: &str, service_role: &str) -> Self {
        let options = json!({
            "aws:autoscaling:asg": { "MinSize": 1, "MaxSize": 2 },
            "aws:autoscaling:launchconfiguration": {
                "IamInstanceProfile": profile,
                "DisableIMDSv1": true,
            },
            "aws:elasticbeanstalk:environment": {
                "EnvironmentType": "LoadBalanced",
                "LoadBalancerType": "application",
                "ServiceRole": service_role,
            },
            "aws:elasticbeanstalk:healthreporting:system": { "SystemType": "enhanced" },
            COMMAND: { "DeploymentPolicy": "AllAtOnce" },
            INSTANCES: { "InstanceTypes": "t3.micro" },
            UPDATES: {
                "RollingUpdateEnabled": true,
                "RollingUpdateType": "Health",
                "MaxBatchSize": 1,
                "MinInstancesInService": 1,
            },
            VARIABLES: { "GREETING": value("first") },
        });
        Self {
            manifest: json!({}),
            entry: json!({ "template": "web", "follow": "v*", "create": true }),
            name: None,
            template: json!({ "Platform": { "PlatformArn": platform }, "OptionSettings": options }),
        }
    }

    /// Sets an option in the template.
    pub fn set(&mut self, namespace: &str, name: &str, value: &str) {
        self.template["OptionSettings"][namespace][name] = json!(value);
    }

    /// Writes the folder that `apply` and `plan --file` take.
    pub fn write(&self, folder: &Path, environment: &str) -> io::Result<()> {
        let mut manifest = self.manifest.clone();
        manifest["environments"] = json!({ self.name.unwrap_or(environment): self.entry });
        fs::create_dir_all(folder.join("templates"))?;
        fs::write(folder.join("templates/web.cfg.yml"), self.template.to_string())?;
        fs::write(folder.join("beanpole.yml"), manifest.to_string())
    }
}

pub fn value(word: &str) -> String {
    format!("{VALUE}{word}")
}

/// The application with some more files. Its bytes differ with the label.
pub fn bundle(label: &str, more: &[(&str, &str)]) -> Vec<u8> {
    let application = [
        ("Procfile", "web: gunicorn --bind 127.0.0.1:8000 application:application\n"),
        ("application.py", include_str!("app/application.py")),
        ("RELEASE", label),
    ];
    local::zip(&[&application, more].concat())
}
