//! Finding the API's real address while the hosts file sends its name to this computer.
//!
//! The computer's own name servers are asked directly, and no others. An address that leads back
//! here is never returned, so the gateway cannot call itself.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use config::{Paths, files};
use futures_util::future::{join_all, select_ok};
use host::trust::hosts_file;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, Question, TYPE};
use tokio::net::{TcpStream, UdpSocket, lookup_host};
use tokio::time::timeout;

#[derive(Clone)]
pub struct Resolver {
    /// The host that the hosts file may send to this computer.
    api_host: &'static str,
    known: Arc<Mutex<Known>>,
}

/// The addresses from the last successful lookup.
#[derive(Clone, Default)]
struct Known {
    addresses: Vec<IpAddr>,
    checked: Option<Instant>,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let resolver = self.clone();
        Box::pin(async move {
            let addresses = match name.as_str().trim_end_matches('.') {
                name if name == resolver.api_host => resolver.find_api_host().await?,
                other => system(other).await?,
            };
            Ok(Box::new(addresses.into_iter().map(|ip| SocketAddr::new(ip, 0))) as Addrs)
        })
    }
}

impl Resolver {
    pub fn new(api_host: &'static str) -> Self {
        Self { api_host, known: Arc::default() }
    }

    /// Loads the addresses that an earlier gateway saved.
    pub fn load_saved(&self, paths: &Paths) {
        self.known.lock().addresses = saved(paths);
    }

    /// Looks the host up, and saves its addresses for a time when only the hosts file answers.
    pub async fn check(&self, paths: &Paths) -> io::Result<()> {
        let (mut addresses, paths) = (self.find_api_host().await?, paths.clone());
        addresses.sort();
        let json = serde_json::to_vec(&addresses)?;
        host::blocking(move || {
            if addresses != saved(&paths) {
                _ = files::write_private(&paths.api_addresses(), &json);
            }
        })
        .await;
        Ok(())
    }

    async fn find_api_host(&self) -> io::Result<Vec<IpAddr>> {
        let known = self.known.lock().clone();
        let mut found = Vec::new();
        if !host::blocking(hosts_file::is_redirected).await {
            found = elsewhere(system(self.api_host).await?);
        }
        if found.is_empty() {
            if known.checked.is_some_and(|at| at.elapsed() < LIFETIME) {
                return Ok(known.addresses);
            }
            found = ask_name_servers(self.api_host).await;
        }
        // A name server on this computer may answer from the hosts file, so the saved addresses are
        // tried.
        if found.is_empty() && is_worth_trying(&known.addresses).await {
            found = known.addresses;
        }
        if found.is_empty() {
            return Err(io::Error::other(format!(
                "{} leads to this computer, and no name server gives its real address",
                self.api_host
            )));
        }
        *self.known.lock() = Known { addresses: found.clone(), checked: Some(Instant::now()) };
        Ok(found)
    }
}

async fn system(name: &str) -> io::Result<Vec<IpAddr>> {
    Ok(lookup_host((name, 0)).await?.map(|address| address.ip()).collect())
}

fn elsewhere(mut addresses: Vec<IpAddr>) -> Vec<IpAddr> {
    addresses.retain(|ip| !ip.to_canonical().is_loopback() && !ip.to_canonical().is_unspecified());
    addresses
}

/// Whether one of the addresses answers, or the computer is offline and no other would either.
async fn is_worth_trying(addresses: &[IpAddr]) -> bool {
    let tries = addresses.iter().map(|ip| timeout(ANSWER_TIME, TcpStream::connect((*ip, 443))));
    let outcomes = join_all(tries).await;
    let is_offline = |outcome: &Result<io::Result<_>, _>| matches!(outcome, Ok(Err(error)) if error.kind() == ErrorKind::NetworkUnreachable);
    outcomes.iter().any(|outcome| matches!(outcome, Ok(Ok(_))))
        || !outcomes.is_empty() && outcomes.iter().all(is_offline)
}

/// Asks all name servers, and returns the first useful answer.
async fn ask_name_servers(host: &str) -> Vec<IpAddr> {
    let texts = host::blocking(|| SERVER_LISTS.map(std::fs::read)).await.into_iter().flatten();
    let configs = texts.map(|text| resolv_conf::Config::parse_with_errors(&text).0);
    let servers = configs.flat_map(|config| config.nameservers).map(IpAddr::from);
    let questions: Vec<_> = servers
        .map(|server| {
            Box::pin(async move {
                let answers =
                    [TYPE::A, TYPE::AAAA].map(|kind| timeout(ANSWER_TIME, ask(host, server, kind)));
                let answers = join_all(answers).await.into_iter().flatten().flatten().flatten();
                Some(elsewhere(answers.collect())).filter(|found| !found.is_empty()).ok_or(())
            })
        })
        .collect();
    if questions.is_empty() {
        return Vec::new();
    }
    select_ok(questions).await.map(|(found, _)| found).unwrap_or_default()
}

/// Repeats the question until it is answered, since a datagram may be lost. TLS catches a false
/// answer.
async fn ask(host: &str, server: IpAddr, kind: TYPE) -> anyhow::Result<Vec<IpAddr>> {
    let mut query = Packet::new_query(getrandom::u32().map_err(io::Error::other)? as u16);
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    query.questions.push(Question::new(host.try_into()?, kind.into(), CLASS::IN.into(), false));
    let socket = UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
    socket.connect((server, 53)).await?;
    let mut buffer = [0; 1500];
    loop {
        socket.send(&query.build_bytes_vec()?).await?;
        let Ok(length) = timeout(ANSWER_TIME / 3, socket.recv(&mut buffer)).await else { continue };
        let reply = Packet::parse(&buffer[..length?])?;
        anyhow::ensure!(reply.id() == query.id(), "an answer to another question");
        let addresses = reply.answers.iter().filter_map(|answer| match &answer.rdata {
            RData::A(it) => Some(IpAddr::V4(it.address.into())),
            RData::AAAA(it) => Some(IpAddr::V6(it.address.into())),
            _ => None,
        });
        return Ok(addresses.collect());
    }
}

fn saved(paths: &Paths) -> Vec<IpAddr> {
    let json = std::fs::read(paths.api_addresses()).unwrap_or_default();
    elsewhere(serde_json::from_slice(&json).unwrap_or_default())
}

/// The files that list name servers. The first may name only a local stub resolver, and the others
/// then name the servers behind it.
const SERVER_LISTS: [&str; 3] = [
    "/etc/resolv.conf",
    "/run/systemd/resolve/resolv.conf",
    "/run/NetworkManager/no-stub-resolv.conf",
];
const ANSWER_TIME: Duration = Duration::from_secs(2);
const LIFETIME: Duration = Duration::from_secs(30);
