//! `pauseless dashboard`.

use config::{Paths, env, files};
use control::{Answer, Client, SignIn, daemon};

use crate::terminal::say;

#[derive(clap::Args)]
pub struct Opening {
    /// Print the dashboard's link, and open no browser
    #[arg(long)]
    no_open: bool,
}

pub fn run(opening: Opening, paths: &Paths) -> anyhow::Result<()> {
    opening.show(&daemon::ensure_running(paths, None)?, paths)
}

impl Opening {
    pub fn show(&self, gateway: &Client, paths: &Paths) -> anyhow::Result<()> {
        let folders = crate::CLIENTS.iter().map(|client| {
            let folder = env::folder(client.spec().config_variable)
                .and_then(|folder| std::path::absolute(folder).ok());
            (client.id().to_owned(), folder.map(|folder| folder.display().to_string()))
        });
        let sign_in = SignIn { config_folders: folders.collect() };
        let link = || gateway.post::<Answer>("/sign-in-link", &sign_in).map(|answer| answer.text);
        if !self.no_open {
            // Every user can read a browser's arguments, so the link goes through a private file.
            let file = paths.sign_in_page();
            let page = format!(
                "<!doctype html><title>pauseless</title>\
                 <meta http-equiv=\"refresh\" content=\"0; url={}\">",
                link()?
            );
            files::write_private(&file, page.as_bytes())?;
            match open::that_detached(&file) {
                Ok(()) => eprintln!("Opening the dashboard in your browser."),
                Err(_) => eprintln!("No browser could be started, so open the link yourself."),
            }
        }
        eprintln!("This link signs one browser in, within five minutes:");
        Ok(say(link()?)?)
    }
}
