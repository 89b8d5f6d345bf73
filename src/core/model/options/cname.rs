//! Reading the prefix out of an environment's CNAME.

const DOMAINS: [&str; 2] = [".elasticbeanstalk.com", ".eb.amazonaws.com.cn"];

/// Whether a host name is the CNAME of some environment.
pub(super) fn is_cname(host: &str) -> bool {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    !host.contains(['*', '?']) && DOMAINS.iter().any(|domain| host.ends_with(domain))
}

/// All of a CNAME before its region, in lower case.
pub fn cname_prefix(cname: &str) -> Option<String> {
    let cname = cname.trim_end_matches('.').to_ascii_lowercase();
    let host = DOMAINS.iter().find_map(|domain| cname.strip_suffix(domain))?;
    let prefix = match host.rsplit_once('.') {
        Some((prefix, region)) if region.matches('-').count() >= 2 => prefix,
        _ => host,
    };
    (!prefix.is_empty()).then(|| prefix.into())
}

/// Whether Beanstalk generated a prefix, so that no launch can ask for it. It is then the environment's
/// name, a dot and a random part. In China it looks like a chosen one.
pub fn is_generated(prefix: &str) -> bool {
    prefix.split_once('.').is_some_and(|(_, random)| {
        let (digits, length) = random.strip_prefix("eba-").map_or((random, 10), |it| (it, 8));
        digits.len() == length && digits.chars().all(|c| c.is_ascii_alphanumeric())
    })
}
