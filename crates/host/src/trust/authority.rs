//! The local certificate authority. Its key signs for the API's host and for nothing else.

use std::io;

use config::{Paths, files};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DnType, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose, NameConstraints, date_time_ymd,
};

pub struct Authority {
    key: KeyPair,
    /// In PEM.
    pub certificate: String,
}

/// A certificate for the API's host and its key, in DER.
pub struct Leaf {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Authority {
    /// Made once and never replaced, since a running client has read its trust at the start. So it
    /// vouches only for the `host` that it was first made for.
    pub fn load_or_create(paths: &Paths, host: &str) -> io::Result<Self> {
        let _lock = files::lock(&paths.authority_lock())?;
        if let Some(authority) = Self::load(paths)? {
            return Ok(authority);
        }
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let authority = Self { certificate: self_signed(&key, host)?, key };
        let pem = authority.key.serialize_pem() + &authority.certificate;
        files::write_private(&paths.authority(), pem.as_bytes())?;
        Ok(authority)
    }

    pub fn load(paths: &Paths) -> io::Result<Option<Self>> {
        let path = paths.authority();
        let Some(pem) = files::read_text(&path)? else { return Ok(None) };
        let parsed = pem.find("-----BEGIN CERTIFICATE").and_then(|at| {
            let key = KeyPair::from_pem(&pem[..at]).ok()?;
            Some(Self { key, certificate: pem[at..].to_owned() })
        });
        parsed.map(Some).ok_or_else(|| {
            let remedy = "delete it, run `pauseless doctor --fix`, and restart open sessions";
            io::Error::other(format!("{} is damaged: {remedy}", path.display()))
        })
    }

    /// A certificate for the system to trust. It is signed anew, so that it has the constraints
    /// whatever was done to the stored one.
    pub fn fresh_certificate(&self, host: &str) -> io::Result<String> {
        self_signed(&self.key, host)
    }

    pub fn issue(&self, host: &str, now: Timestamp) -> io::Result<Leaf> {
        let day = |offset: i64| {
            let time = now + SignedDuration::from_hours(24 * offset);
            let date = jiff::tz::TimeZone::UTC.to_datetime(time).date();
            date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
        };
        let issue = || {
            let mut params = CertificateParams::new([host.to_owned()])?;
            params.distinguished_name.push(DnType::CommonName, host);
            (params.not_before, params.not_after) = (day(-2), day(LEAF_DAYS));
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            params.use_authority_key_identifier_extension = true;
            let key = KeyPair::generate()?;
            let certificate = params.signed_by(&key, &Issuer::new(authority(host), &self.key))?;
            Ok(Leaf { certificate: certificate.der().to_vec(), key: key.serialize_der() })
        };
        issue().map_err(|error: rcgen::Error| io::Error::other(error))
    }
}

fn self_signed(key: &KeyPair, host: &str) -> io::Result<String> {
    Ok(authority(host).self_signed(key).map_err(io::Error::other)?.pem())
}

fn authority(host: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, NAME);
    (params.not_before, params.not_after) = (date_time_ymd(2025, 1, 1), date_time_ymd(2049, 1, 1));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // A constraint on names leaves addresses free, unless those are excluded too.
    let addresses = [CidrSubnet::V4([0; 4], [0; 4]), CidrSubnet::V6([0; 16], [0; 16])];
    params.name_constraints = Some(NameConstraints {
        permitted_subtrees: vec![GeneralSubtree::DnsName(host.into())],
        excluded_subtrees: addresses.map(GeneralSubtree::IpAddress).into(),
    });
    params
}

pub(super) const NAME: &str = "pauseless local authority";
/// Under the shortest limit that any platform sets.
const LEAF_DAYS: i64 = 45;
