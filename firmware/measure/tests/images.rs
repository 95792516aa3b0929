//! What can be proved by linking an image or by reading it. Each proof has a control that fails it.

use measure::{Build, Image};

fn built(build: Build, name: &str) -> Image {
    build.image(name).unwrap_or_else(|error| panic!("{error}"))
}

/// The symbols of the locks, and of the library calls, that stand in for missing atomics.
fn fallbacks(image: &Image) -> Vec<&str> {
    const SIGNS: [&str; 5] = ["fallback", "critical_section", "SpinMutex", "__atomic_", "__sync_"];
    let names = image.symbols.iter().map(|symbol| symbol.name.as_str());
    names.filter(|name| SIGNS.iter().any(|sign| name.contains(sign))).collect()
}

#[test]
fn no_allocate_or_free_path_can_panic() {
    built(Build::SPEED, "no_panic");
    built(Build::SIZE, "no_panic");
}

#[test]
fn a_planted_panic_fails_the_link() {
    let error = Build { features: "planted-panic", ..Build::SPEED }.image("no_panic").err();
    let error = error.expect("it linked").to_string();
    assert!(error.contains("undefined symbol: a_call_can_panic"), "{error}");
}

#[test]
fn nothing_masks_interrupts_or_takes_a_lock_on_cortex_m3() {
    let example = Build { package: "cortex-m3", ..Build::SPEED };
    // The second has every allocate and free path.
    for image in [built(example, "cortex-m3"), built(Build::SPEED, "no_panic")] {
        assert_eq!(image.masking_functions(), [""; 0]);
        assert_eq!(fallbacks(&image), [""; 0]);
    }
}

#[test]
fn the_masking_in_a_critical_section_is_found() {
    let image = built(Build::SPEED, "tlsf");
    assert!(image.masking_functions().iter().any(|name| !name.contains("calibration")));
}

#[test]
fn a_planted_fallback_lock_is_found() {
    let image = built(Build { features: "planted-lock", ..Build::SPEED }, "statics");
    assert!(!fallbacks(&image).is_empty());
}

fn links(image: &Image, name: &str) -> bool {
    image.symbols.iter().any(|symbol| symbol.name.contains(name))
}

#[test]
fn a_heap_links_large_regions_and_growth_only_if_it_can_use_them() {
    const LARGE_REGIONS: &str = "6region5large";
    const GROWTH: &str = "grow_further";

    let images = Build::SIZE.images(["heap", "added_small", "added", "growing"]);
    let [built_in, added_small, added, growing] = images.unwrap_or_else(|error| panic!("{error}"));
    assert!(!links(&built_in, LARGE_REGIONS) && !links(&added_small, LARGE_REGIONS));
    assert!(links(&added, LARGE_REGIONS), "the control has no code for large regions");
    assert!(![built_in, added_small, added].iter().any(|image| links(image, GROWTH)));
    assert!(links(&growing, GROWTH), "the control has no code for growth");
}

#[test]
fn two_cores_get_a_cache_each_without_an_index_function() {
    let caches = measure::run(&built(Build::SPEED, "two_cores")).unwrap();
    assert_eq!(caches.trim(), "2");
}

#[test]
fn two_cores_do_not_build_in_the_single_core_mode() {
    let mode = |features| Build { target: "thumbv6m-none-eabi", features, ..Build::SIZE };
    built(mode("critical-section"), "two_cores");
    let error = mode("single-core").image("two_cores").err().expect("it built").to_string();
    assert!(error.contains("unsound on several cores"), "{error}");
}

/// A static heap with one non-zero word is copied whole from flash.
/// <https://github.com/jfrimmel/emballoc/issues/30>
#[test]
fn bug_28_a_heap_and_a_pool_cost_no_flash_for_their_size() {
    let statics = |environment| built(Build { environment, ..Build::SIZE }, "statics");
    let (small, large) = (statics(&[("STATIC_KIB", "1")]), statics(&[("STATIC_KIB", "64")]));
    assert_in_bss(&large);
    assert!(large.flash <= small.flash, "{} B against {} B", large.flash, small.flash);

    // The calls are compiled for the size, and a larger constant can take a longer instruction.
    // A heap of 1 KiB would leave out the cursors.
    let small = statics(&[("STATIC_KIB", "16"), ("STATIC_CALLS", "")]);
    let large = statics(&[("STATIC_KIB", "64"), ("STATIC_CALLS", "")]);
    assert_in_bss(&large);
    println!("with calls: {} B of flash at 16 KiB, {} B at 64 KiB", small.flash, large.flash);
    assert_eq!(large.flash - large.code, small.flash - small.code);
    assert!(large.code <= small.code + 128);
}

fn assert_in_bss(image: &Image) {
    for name in ["HEAP", "POOL"] {
        let symbol = image.symbols.iter().find(|symbol| symbol.name == name).unwrap();
        assert!(symbol.section == ".bss" && symbol.size >= 64 * 1024, "{symbol:?}");
    }
}
