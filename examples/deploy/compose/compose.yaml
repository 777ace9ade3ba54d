# For local development only. Joins the network of SuperPlane's development stack.
services:
  fleet-manager-token:
    image: postgres:17-alpine
    entrypoint: [/bin/sh, /scripts/dev-token.sh, /run/fleet-manager/token]
    init: true
    environment:
      DB_HOST: ${DB_HOST:-db}
      DB_PORT: ${DB_PORT:-5432}
      DB_NAME: ${DB_NAME:?set it to the name of the SuperPlane database}
      DB_USERNAME: ${DB_USERNAME:-postgres}
      DB_PASSWORD: ${DB_PASSWORD:?set it to the password of the SuperPlane database}
      INSTALLATION_ADMIN_TOKEN: ${INSTALLATION_ADMIN_TOKEN:-}
      LOCAL_FLEET_MANAGER_ADMIN_TOKEN: ${LOCAL_FLEET_MANAGER_ADMIN_TOKEN:-}
    volumes:
      - ./dev-token.sh:/scripts/dev-token.sh:ro
      - ./dev-token.sql:/scripts/dev-token.sql:ro
      - token:/run/fleet-manager

  fleet-manager:
    build:
      context: ../../..
      dockerfile: examples/deploy/Dockerfile
    command: [run, --wait-for-token]
    # The group of the Docker socket differs from host to host.
    user: "0:0"
    read_only: true
    restart: on-failure
    depends_on: [fleet-manager-token]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./fleet-manager.yaml:/etc/superplane/fleet-manager.yaml:ro
      - token:/run/fleet-manager:ro
      - /var/run/docker.sock:/var/run/docker.sock

volumes:
  token:

networks:
  default:
    name: superplane_default
    external: true
