{
  description = "One MCP server for files, shell, processes, git, web and memory";

  inputs = {
    nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";
    # nixpkgs' own rustc has no standard library for wasm32-wasip2.
    rust-overlay = {
      url = "github:oxalica/rust-overlay";
      inputs.nixpkgs.follows = "nixpkgs";
    };
  };

  outputs = { nixpkgs, rust-overlay, ... }:
    let
      workspace = (builtins.fromTOML (builtins.readFile ./Cargo.toml)).workspace.package;

      outputsFor = system:
        let
          pkgs = import nixpkgs { inherit system; overlays = [ rust-overlay.overlays.default ]; };
          rust = pkgs.rust-bin.stable."${workspace.rust-version}.0".default.override {
            targets = [ "wasm32-wasip2" ];
          };
          build = attributes:
            (pkgs.makeRustPlatform { cargo = rust; rustc = rust; }).buildRustPackage ({
              inherit (workspace) version;
              src = ./.;
              cargoLock.lockFile = ./Cargo.lock;
              # The tests need Landlock, loopback and /bin/sh's usual neighbours.
              doCheck = false;
            } // attributes);

          plugins = build {
            pname = "combined-mcp-plugins";
            buildPhase = ''
              cargo build --offline --profile plugin --target wasm32-wasip2 \
                -p combined-mcp-fs -p combined-mcp-git -p combined-mcp-web -p combined-mcp-memory \
                -p combined-mcp-pdf -p combined-mcp-office -p combined-mcp-image
            '';
            installPhase = "install -Dm644 -t $out target/wasm32-wasip2/plugin/*.wasm";
          };
          server = build {
            pname = "combined-mcp";
            env.COMBINED_MCP_PREBUILT_PLUGINS = "${plugins}";
            meta = { mainProgram = "combined-mcp"; license = pkgs.lib.licenses.mit; };
          };
          app = { type = "app"; program = "${server}/bin/combined-mcp"; };
        in {
          packages = { inherit plugins server; default = server; };
          apps = { server = app; default = app; };
          devShells.default = pkgs.mkShell {
            packages = [ rust ] ++ (with pkgs; [ curl git perl util-linux python3 nodejs_24 ruff ]);
          };
        };

      eachSystem = output:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (system: (outputsFor system).${output});
    in
    nixpkgs.lib.genAttrs [ "packages" "apps" "devShells" ] eachSystem;
}
