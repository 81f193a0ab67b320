from chemscribe.cli.main import main

raise SystemExit(main())
