//! CloudFormation's intrinsic functions.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::setup::Place;
use crate::yaml::{self, items, text};
use crate::{STACK, Stack, partition};

pub type Parameters = BTreeMap<String, String>;

pub struct Resolver<'a> {
    pub template: &'a Value,
    pub place: &'a Place,
    /// This is the stack that the template is for. Only its name and id are read.
    pub stack: &'a Stack,
    pub parameters: &'a Parameters,
    /// This is the first thing that could not be evaluated, which makes every result void.
    pub gap: OnceCell<String>,
}

impl Resolver<'_> {
    /// Evaluates a value. `AWS::NoValue` comes out as null, and is left out of lists and maps.
    pub fn resolve(&self, value: &Value) -> Value {
        let Value::Object(map) = value else {
            let Value::Array(list) = value else { return value.clone() };
            return list.iter().map(|item| self.resolve(item)).filter(|v| !v.is_null()).collect();
        };
        let sole = if map.len() == 1 { map.iter().next() } else { None };
        let (name, args) = sole.map_or(("", value), |(name, args)| (name.as_str(), args));
        let arg = |position: usize| text(&self.resolve(&args[position]));
        let holds = |condition: &Value| self.resolve(condition) == true;
        match name {
            "Ref" if args == "AWS::NoValue" => Value::Null,
            "Ref" if self.template["Parameters"][text(args)]["Type"] == "CommaDelimitedList" => {
                self.reference(&text(args)).split(',').map(str::trim).collect()
            }
            "Ref" => json!(self.reference(&text(args))),
            "Condition" if args.is_string() => json!(self.condition(&text(args))),
            "Fn::GetAtt" if args.is_string() => json!(self.reference(&text(args))),
            "Fn::GetAtt" => json!(self.reference(&format!("{}.{}", arg(0), arg(1)))),
            "Fn::Sub" if args.is_string() => json!(self.substitute(&text(args))),
            "Fn::If" => self.resolve(&args[if self.condition(&arg(0)) { 1 } else { 2 }]),
            "Fn::Equals" => json!(arg(0) == arg(1)),
            "Fn::Not" => json!(!holds(&args[0])),
            "Fn::And" => json!(items(args).iter().all(holds)),
            "Fn::Or" => json!(items(args).iter().any(holds)),
            "Fn::Join" => {
                let parts = self.resolve(&args[1]);
                json!(Vec::from_iter(items(&parts).iter().map(text)).join(&arg(0)))
            }
            "Fn::Select" => {
                let position = arg(0).parse().unwrap_or(usize::MAX);
                let chosen = self.resolve(&args[1]).get(position).cloned();
                chosen.unwrap_or_else(|| self.give_up("Fn::Select cannot select that index".into()))
            }
            "Fn::Split" => arg(1).split(&arg(0)).collect(),
            _ if name.starts_with("Fn::") => {
                self.give_up(format!("the sandbox cannot evaluate {name}"))
            }
            _ => yaml::entries(value)
                .map(|(key, value)| (key.clone(), self.resolve(value)))
                .filter(|(_, value)| !value.is_null())
                .collect(),
        }
    }

    fn give_up<T: Default>(&self, why: String) -> T {
        self.gap.get_or_init(|| why);
        T::default()
    }

    pub fn condition(&self, name: &str) -> bool {
        self.resolve(&self.template["Conditions"][name]) == true
    }

    /// Returns the value of `${name}`.
    pub fn reference(&self, name: &str) -> String {
        let Place { account, region, .. } = self.place;
        let partition = partition(region);
        let suffix = if partition == "aws-cn" { "amazonaws.com.cn" } else { "amazonaws.com" };
        match (name, name.split_once('.')) {
            ("AWS::AccountId", _) => account.into(),
            ("AWS::Partition", _) => partition.into(),
            ("AWS::Region", _) => region.into(),
            ("AWS::StackName", _) => self.stack.name.clone(),
            ("AWS::StackId", _) => self.stack.id.clone(),
            ("AWS::URLSuffix", _) => suffix.into(),
            (_, Some((id, attribute))) if attribute.ends_with("Arn") => self.arn(id),
            (_, Some((id, _))) => self.name(id),
            _ if self.parameters.contains_key(name) => self.parameters[name].clone(),
            _ => match self.kind(name) {
                "AWS::SQS::Queue" => {
                    format!("https://sqs.{region}.{suffix}/{account}/{}", self.name(name))
                }
                "AWS::SNS::Topic" | "AWS::IAM::ManagedPolicy" | "AWS::SecretsManager::Secret" => {
                    self.arn(name)
                }
                _ => self.name(name),
            },
        }
    }

    pub fn arn(&self, id: &str) -> String {
        let Place { account, region, .. } = self.place;
        let (partition, name) = (partition(region), self.name(id));
        let (service, path) = match self.kind(id) {
            "AWS::S3::Bucket" => return format!("arn:{partition}:s3:::{name}"),
            "AWS::IAM::Role" => {
                let path = self.template["Resources"][id]["Properties"]["Path"].as_str();
                return format!("arn:{partition}:iam::{account}:role{}{name}", path.unwrap_or("/"));
            }
            "AWS::IAM::ManagedPolicy" => {
                return format!("arn:{partition}:iam::{account}:policy/{name}");
            }
            "AWS::DynamoDB::Table" => ("dynamodb", "table/"),
            "AWS::SecretsManager::Secret" => ("secretsmanager", "secret:"),
            "AWS::Events::Rule" => ("events", "rule/"),
            "AWS::Serverless::Function" => ("lambda", "function:"),
            "AWS::Logs::LogGroup" => ("logs", "log-group:"),
            other => (other.split("::").nth(1).unwrap_or(other), ""),
        };
        format!("arn:{partition}:{}:{region}:{account}:{path}{name}", service.to_lowercase())
    }

    fn kind(&self, id: &str) -> &str {
        let kind = self.template["Resources"][id]["Type"].as_str();
        kind.unwrap_or_else(|| self.give_up(format!("Unresolved resource dependencies [{id}]")))
    }

    fn name(&self, id: &str) -> String {
        let stack = &self.stack.name;
        let property = match self.kind(id) {
            "AWS::S3::Bucket" | "AWS::DynamoDB::Table" if stack == STACK => {
                return self.place.bucket.clone();
            }
            "AWS::S3::Bucket" => return format!("{stack}-{id}-sandbox").to_lowercase(),
            "AWS::Events::Rule" | "AWS::SecretsManager::Secret" => "Name".into(),
            kind => format!("{}Name", kind.rsplit("::").next().unwrap_or(kind)),
        };
        match self.resolve(&self.template["Resources"][id]["Properties"][property]) {
            Value::String(name) => name,
            _ => format!("{stack}-{id}-SANDBOX"),
        }
    }

    fn substitute(&self, pattern: &str) -> String {
        let mut parts = pattern.split("${");
        let mut out = parts.next().unwrap_or_default().to_owned();
        for (name, rest) in parts.filter_map(|part| part.split_once('}')) {
            out += &self.reference(name);
            out += rest;
        }
        out
    }
}
