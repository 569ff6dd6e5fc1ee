//! The boundary between warpsim and the program: however either ends, it ends soon, says why, and leaves nothing.

mod full_disk;
mod killed;
mod other_users;
mod program;
mod run;
