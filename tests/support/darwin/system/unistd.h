int pause(void);
