when:
  - event: [push, tag]

steps:
  # Steps share only the workspace.
  - name: node
    image: node:24-bookworm
    commands:
      - mkdir -p target && cp -a /usr/local target/node

  - name: checks
    image: rust:1.95-bookworm
    # The tests need namespaces and pidfd_getfd, which Docker's default seccomp profile refuses.
    privileged: true
    commands:
      - export PATH="$PATH:$PWD/target/node/bin"
      - apt-get update -qq
      - apt-get install -y -qq --no-install-recommends python3 python3-venv
      - bash .ci/run
