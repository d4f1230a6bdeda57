from bigtsne.cli.main import main

main()
