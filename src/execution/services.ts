export type { ScopeServices as Services } from './scope.ts';
