projects:
  local: { engine: duckdb, demo: true }
expose:
  - dataset: local.shop
  - dataset: local.web
auth:
  # These keys are public, and are for the demo data only. A real app sends its signed-in user's token.
  apiKeys:
    - sha256: 3d19b818fcec8a78096d5482fbb2b47a2c15797d7c805931d9fd985a39add62b # demo-alder
      subject: alder
      role: tenant
      claims: { tenant: alder }
    - sha256: 27503630dd46efdb81dc70a30aa9f4334e8a43f844c4192751335ec6a82d8046 # demo-kestrel
      subject: kestrel
      role: tenant
      claims: { tenant: kestrel }
    - sha256: 81d5211ebb0b3cd975fae1cdb9e3bf23b980c8f02c65c4250b91220bdba1f169 # demo-tern
      subject: tern
      role: tenant
      claims: { tenant: tern }
    - sha256: b0928309e618c687cb6d92b283753560e5d25cce293b464283b76bd8fa5d065f # demo-staff
      subject: staff
      role: staff
roles:
  tenant:
    grants:
      - { on: local.web.events, allow: [read, insert], where: { column: tenant, eq: { claim: tenant } } }
      - { on: local.web.users, allow: [read], where: { column: tenant, eq: { claim: tenant } } }
  staff:
    grants:
      - { on: local.shop, allow: [read] }
      - { on: local.uploads, allow: [read, insert, delete, ddl, load] }
