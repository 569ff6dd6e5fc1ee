//! BookSim's network files, and the crossbar that they stand in for.

use warpsim_config::Loaded;

use crate::{Folder, assert_refused, assert_values};

const OPTIONS: &str = "-gpgpu_n_clusters 8 -gpgpu_n_mem 8 -inter_config_file n.icnt -icnt_in_buffer_limit 70";
const ONE_CHANNEL: &str = "subnets = 2; num_vcs = 1; read_request_begin_vc = 0; write_request_begin_vc = 0;
    read_reply_begin_vc = 0; write_reply_begin_vc = 0;\n";

fn load(network: &str, sets: &[&str]) -> Result<Loaded, String> {
    let mut loaded = Folder::with(&[("sub/a", OPTIONS), ("sub/n.icnt", network)]).load(&["sub/a"], sets)?;
    loaded.warnings.retain(|warning| warning.contains("icnt"));
    Ok(loaded)
}

fn with_fields(fields: &str) -> Result<Loaded, String> {
    load(&format!("{ONE_CHANNEL}{fields}"), &[])
}

#[test]
fn each_field_reaches_its_option() {
    let fields =
        "topology = fly; k = 27; n = 1; flit_size = 41; vc_buf_size = 63; routing_delay = 2; vc_alloc_delay = 3;
        sw_alloc_delay = 4; st_prepare_delay = 2; st_final_delay = 3; credit_delay = 6; internal_speedup = 1.5;
        input_buffer_size = 11; boundary_buffer_size = 12; routing_function = dest_tag; packet_size = {{1,2},{3}};";
    let expected = "{ input_buffer = 11, output_buffer = 12, topology = { name = 'router', flit_bytes = 41, \
        buffer_flits = 63, routing_steps = 2, channel_steps = 3, switch_steps = 4, traversal_steps = 5, \
        credit_cycles = 6, speedup = 1.5, virtual_channels = 1 } }";
    assert_values(with_fields(fields), "network", expected);
    assert_eq!(with_fields(fields).unwrap().warnings, [""; 0]);
    let as_saved =
        format!("\u{feff}// k = 1;\r\n{ONE_CHANNEL}\r\n{}// end", fields.to_uppercase().replace("; ", "; // é\r\n"));
    assert_values(load(&as_saved, &[]), "network", expected);
}

#[test]
fn topologies_and_the_places_of_slices() {
    for (fields, expected) in [
        (
            "topology = fly; k = 2; n = 4; use_map = 0;",
            "{ name = 'butterfly', radix = 2, stages = 4, slice_nodes = [] }",
        ),
        ("topology = mesh; k = 4;", "{ name = 'mesh', dimensions = 2, slice_nodes = [1, 3, 4, 6, 9, 11, 12, 14] }"),
        ("topology = mesh; memory_node_map = {7, 6,5,4,3,2,1,0};", "{ slice_nodes = [7, 6, 5, 4, 3, 2, 1, 0] }"),
    ] {
        assert_values(with_fields(fields), "network.topology", expected);
    }
}

#[test]
fn a_network_file_counts_only_in_its_mode() {
    let network = format!("{ONE_CHANNEL} topology = fly; n = 1;");
    assert_values(load(&network, &["icnt_in_buffer_limit=5"]), "network", "{ input_buffer = 9, output_buffer = 16 }");
    let crossbar = "{ input_buffer = 70, output_buffer = 64, \
        topology = { name = 'crossbar', flit_bytes = 0, ascending_bursts = true, arbiter = 'rotating' } }";
    for network in [&network, "no network"] {
        assert_values(load(network, &["icnt_arbiter_algo=0", "network_mode=2"]), "network", crossbar);
    }
    let there_and_back = ["network_mode=2", "network_mode=1", "network.topology.virtual_channels=3"];
    assert_values(load(&network, &there_and_back), "network.topology", "{ name = 'router', virtual_channels = 3 }");
}

#[test]
fn what_is_not_modelled_warns_by_name() {
    for (field, name) in [
        ("topology = torus;", "torus"),
        ("topology = fattree;", "fattree"),
        ("alloc_iters = 2;", "alloc_iters"),
        ("routing_function = romm;", "romm"),
        ("subnets = 1;", "subnets"),
        ("vct = 1;", "vct"),
        ("num_vcs = 4; read_request_end_vc = 1;", "num_vcs"),
    ] {
        let warnings = with_fields(&format!("topology = mesh;\n{field}")).unwrap().warnings;
        assert!(
            matches!(&warnings[..], [only] if only.starts_with("sub/n.icnt:4: ") && only.contains(name)),
            "{warnings:?}"
        );
    }
}

#[test]
fn an_error_names_the_file_and_the_line() {
    for (field, cause) in [
        ("k = 4", "name = value;"),
        ("k = 4\nn = 2;", "name = value;"),
        ("k;", "name = value;"),
        ("k = four;", "`k` cannot be `four`"),
        ("memory_node_map = {1,x};", "memory_node_map"),
        ("input_buffer_size = -1;", "input_buffer"),
    ] {
        assert_refused(with_fields(field), "sub/n.icnt:3", cause);
    }
    assert_refused(load("// nothing", &[]), "sub/n.icnt", "sets no field");
    assert_refused(load("", &["inter_config_file=absent"]), "--set inter_config_file=absent", "absent");
}

#[test]
fn the_number_of_fields_is_bounded() {
    let fields: String = (0..2000).map(|number| format!("field{number} = 1;\n")).collect();
    assert_refused(load(&fields, &[]), "sub/n.icnt:1001", "1000 fields");
}
