# The daemon beside an agent, which gets a grant and never sees the password or the volume.
# No container engine has run this. Tests run its commands outside one: see docs/installing.md.
#
# In this directory:
#   docker compose run --rm at-mcp at-mcp add agent --handle my-agent.bsky.social --bot
#   docker compose run --rm at-mcp at-mcp limits agent --preset careful
#   docker compose run --rm at-mcp at-mcp connection agent --url http://at-mcp:4400/mcp
# Put that grant in .env as AT_MCP_GRANT, and your agent's image as AGENT_IMAGE. Then:
#   docker compose up -d
#
# To back up, while it runs:
#   docker compose exec at-mcp at-mcp backup /var/lib/at-mcp/backup.zip
#   docker compose cp at-mcp:/var/lib/at-mcp/backup.zip .
#   docker compose exec at-mcp rm /var/lib/at-mcp/backup.zip
# To restore into a new volume, before the first `up`:
#   docker compose run --rm -T at-mcp sh -c 'cat > /tmp/b.zip && at-mcp restore /tmp/b.zip' < backup.zip

services:
  at-mcp:
    build:
      context: ..
      dockerfile: deploy/Containerfile
    environment:
      # Plain HTTP, on a network that only these two are on. Publish no port.
      AT_MCP_LISTEN: "tcp:4400"
      AT_MCP_ALLOW_PLAIN_HTTP: "1"
      AT_MCP_ALLOWED_HOSTS: "at-mcp"
    volumes: ["data:/var/lib/at-mcp"]
    read_only: true
    tmpfs: ["/tmp"]
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # A write that has started has 20 seconds to finish.
    stop_grace_period: 40s

  agent:
    image: "${AGENT_IMAGE:-my-agent}"
    environment:
      # Give these to its MCP client: the URL, and the grant as its bearer token.
      MCP_URL: "http://at-mcp:4400/mcp"
      AT_MCP_GRANT: "${AT_MCP_GRANT:-}"
    depends_on:
      at-mcp:
        condition: service_healthy

volumes:
  data:
