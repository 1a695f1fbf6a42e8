from nvlink_webhook.cli.main import main

main()
