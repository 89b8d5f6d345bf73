//! What reading a payload may cost, whatever it holds: the most bytes held at once, and all the bytes
//! ever allocated.

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

/// JSON of any shape, in the words that payloads use.
fn json() -> impl Strategy<Value = Value> {
    let words = |text: &'static str| select(Vec::from_iter(text.split('|')));
    let keys = "Records|eventSource|EventSource|body|messageId|Sns|Message|Type|s3|bucket|name|object|\
                key|source|detail|detail-type|task|eventName|requestParameters|application";
    let texts = "aws:sqs|aws:sns|aws:s3|Notification|aws.s3|aws.elasticbeanstalk|beanpole|tick|\
                 Object Created|Upload Found|ours|shop/v1.zip|shop/%ff+.zip|/|";
    let leaf = prop_oneof![
        6 => words(texts).prop_map(Value::from),
        1 => any::<String>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => Just(Value::Null),
    ];
    leaf.prop_recursive(5, 60, 6, move |inner| {
        prop_oneof![
            3 => vec((words(keys), inner.clone()), 0..8).prop_map(Value::from_iter),
            1 => vec(inner.clone(), 0..4).prop_map(Value::from),
            1 => inner.prop_map(|value| value.to_string().into()),
        ]
    })
}

fn replace(value: &mut Value, path: &[prop::sample::Index], new: Value) {
    let parts: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match path.split_first().filter(|_| !parts.is_empty()) {
        Some((turn, rest)) => {
            let at = turn.index(parts.len());
            replace(parts.into_iter().nth(at).unwrap(), rest, new);
        }
        None => *value = new,
    }
}

/// One of the sample payloads, with one of its parts replaced.
fn damaged_sample() -> impl Strategy<Value = Value> {
    let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/events")).unwrap();
    let files = folders.filter_map(|folder| folder.unwrap().path().read_dir().ok()).flatten();
    let texts = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
    let samples: Vec<Value> = texts.map(|text| serde_json::from_slice(&text).unwrap()).collect();
    (select(samples), vec(any::<prop::sample::Index>(), 1..6), json()).prop_map(
        |(mut sample, path, new)| {
            replace(&mut sample, &path, new);
            sample
        },
    )
}

proptest! {
    #[test]
    fn any_payload_gets_an_answer_in_proportion_to_its_size(
        mut payload in prop_oneof![json(), damaged_sample()],
        wrappers in vec((0..3_u8, 1..4_usize), 0..6),
    ) {
        for (kind, copies) in wrappers {
            let text = payload.to_string();
            let record = match kind {
                0 => json!({ "eventSource": "aws:sqs", "messageId": "m", "body": text }),
                _ => json!({ "EventSource": "aws:sns", "Sns": { "Message": text } }),
            };
            payload = match kind {
                2 => json!({ "Type": "Notification", "Message": text }),
                _ => json!({ "Records": vec![record; copies] }),
            };
        }
        let size = payload.to_string().len() as u64;
        let cost = allocation_counter::measure(|| {
            assert!(!super::read(&payload, "ours").is_empty(), "no message was answered for");
        });
        prop_assert!(cost.bytes_max <= 4000 + 150 * size, "held {} bytes", cost.bytes_max);
        prop_assert!(cost.bytes_total <= 4000 + 300 * size, "allocated {} bytes", cost.bytes_total);
    }
}
