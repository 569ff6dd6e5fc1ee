//! The socket and the mappings are private to the user who runs warpsim.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::run::Folder;

const NOBODY: u32 = 65534;

/// It greets the socket that its argument names as the shim does, and exits with 0 if it gets an answer.
const CLIENT: &str = r#"
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
int main(int count, char** words) {
  struct sockaddr_un address = {AF_UNIX};
  strcpy(address.sun_path + 1, words[1]);
  int link = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(link, (void*)&address, offsetof(struct sockaddr_un, sun_path) + 1 + strlen(words[1]))) return 2;
  char hello[48] = {0};
  send(link, hello, sizeof hello, MSG_NOSIGNAL);
  return read(link, hello, sizeof hello) <= 0;
}"#;

fn variable(environment: &str, name: &str) -> String {
    environment.split('\0').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')).unwrap().to_owned()
}

#[test]
#[ignore = "needs root: tests/with-root runs it"]
fn another_user_is_turned_away_from_the_socket() {
    let folder = Folder::new();
    folder.write("client.c", CLIENT);
    let built = Command::new("sh")
        .args(["-c", "cc client.c -o client && chmod 755 . client"])
        .current_dir(folder.path(""))
        .status();
    assert!(built.unwrap().success());
    let mut run = folder.run("-- ./app ready read count sync");
    let socket = variable(&std::fs::read_to_string(run.ready().file("environ")).unwrap(), "WARPSIM_SOCKET");
    let greet =
        |user| Command::new(run.folder.path("client")).arg(&socket).uid(user).gid(user).status().unwrap().code();
    assert_eq!([0, NOBODY].map(greet), [Some(0), Some(1)]);
    run.end().is(0, "counted 1", &["user 65534 was turned away"]).counted(1, true);
}

#[test]
#[ignore = "needs root: tests/with-root runs it"]
fn another_user_cannot_open_the_mappings() {
    let mut run = Folder::new().run("-- ./app count sync ready read");
    let folders = [format!("/proc/{}/fd", run.id()).into(), run.ready().file("map_files")];
    let files = folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path());
    let shared: Vec<_> =
        files.filter(|file| file.read_link().is_ok_and(|to| to.to_string_lossy().contains("memfd:warpsim"))).collect();
    assert!(shared.len() >= 3, "the staging area at both ends, and the pinned memory: {shared:?}");
    for file in shared {
        let opens =
            |user| Command::new("head").arg("-c1").arg(&file).uid(user).gid(user).output().unwrap().status.success();
        assert_eq!([0, NOBODY].map(opens), [true, false], "{}", file.display());
    }
    run.end().is(0, "counted 1", &[]);
}

#[test]
fn a_process_that_connects_and_sends_nonsense_is_named_and_the_statistics_are_kept() {
    use std::io::{Read, Write};
    let mut run = Folder::new().run("-- sh -c './app count sync; ./app ready read'");
    let socket = variable(&std::fs::read_to_string(run.ready().file("environ")).unwrap(), "WARPSIM_SOCKET");
    let mut link = UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket).unwrap()).unwrap();
    link.write_all(&[0xff; 48]).unwrap();
    assert_eq!(link.read(&mut [0]).unwrap(), 0);
    run.end().is(125, "counted 1", &["exceeds the limit"]).counted(1, false);
}
