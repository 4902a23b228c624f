from van_agent.cli import main

main()
